// An OpenID Connect provider for tests, on loopback: node oidc-provider.mjs SETTINGS_AS_JSON
//
// It prints its issuer, and ends with its standard input. The client "app" gets access tokens for the audience "keelmq"
// with client credentials. The client "console" signs people in. A PUT to /accounts/NAME sets a person's groups, and a
// DELETE removes the person.

import {generateKeyPairSync, randomUUID} from 'node:crypto';
import {once} from 'node:events';
import {readFileSync} from 'node:fs';
import {createServer} from 'node:https';
import {json, text} from 'node:stream/consumers';
import Provider from 'oidc-provider';

/** @type {{certFile: string, keyFile: string, redirectUrls: string[], idTokenSeconds: number}} */
const settings = JSON.parse(process.argv[2]);
/** @type {Map<string, string[]>} */
const accounts = new Map();

const server = createServer({cert: readFileSync(settings.certFile), key: readFileSync(settings.keyFile)}).listen(0, '127.0.0.1');
await once(server, 'listening');
const issuer = `https://127.0.0.1:${server.address().port}`;
const key = generateKeyPairSync('rsa', {modulusLength: 2048}).privateKey.export({format: 'jwk'});

const provider = new Provider(issuer, {
  jwks: {keys: [{...key, kid: randomUUID(), use: 'sig'}]},
  cookies: {keys: [randomUUID()]},
  clients: [
    {client_id: 'app', client_secret: 'app secret', grant_types: ['client_credentials'], response_types: [], redirect_uris: []},
    {client_id: 'console', client_secret: 'console secret/+', grant_types: ['authorization_code', 'refresh_token'], redirect_uris: settings.redirectUrls},
  ],
  claims: {openid: ['sub'], profile: ['preferred_username', 'groups']},
  pkce: {required: () => true},
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  findAccount: (_, id) => accounts.has(id) ? {accountId: id, claims: () => ({sub: id, preferred_username: `${id}@example.com`, groups: accounts.get(id)})} : undefined,
  // The request for a token says which groups it is to have, and how long it is to last.
  extraTokenClaims: (ctx, token) => token.kind === 'ClientCredentials' ? {groups: ctx.oidc.body.groups.split(' ')} : undefined,
  ttl: {ClientCredentials: ctx => Number(ctx.oidc.body.seconds), IdToken: settings.idTokenSeconds, AccessToken: 600, RefreshToken: 600, Session: 600, Grant: 600, Interaction: 600},
  features: {
    // The provider's own pages load fonts from the internet.
    devInteractions: {enabled: false},
    rpInitiatedLogout: {enabled: false},
    clientCredentials: {enabled: true},
    resourceIndicators: {getResourceServerInfo: (_, resource) => ({scope: '', audience: resource.replace('urn:', ''), accessTokenFormat: 'jwt'})},
  },
  renderError: (ctx, out) => (ctx.body = out),
});

/** @type {import('node:http').RequestListener} */
async function interact(request, response) {
  if (request.method === 'GET') {
    response.setHeader('Content-Type', 'text/html');
    response.end('<!doctype html><title>Provider</title><form method="post"><input name="login"><button>Log in</button></form>');
    return;
  }
  const {params} = await provider.interactionDetails(request, response);
  const accountId = new URLSearchParams(await text(request)).get('login');
  if (!accounts.has(accountId)) {
    await provider.interactionFinished(request, response, {error: 'access_denied', error_description: '<b>no such person</b>'});
    return;
  }
  const grant = new provider.Grant({accountId, clientId: params.client_id});
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, {login: {accountId}, consent: {grantId: await grant.save()}});
}

const standard = provider.callback();
server.on('request', async (request, response) => {
  const [, section, name] = request.url.split('/');
  if (section === 'interaction') return interact(request, response);
  if (section !== 'accounts') return standard(request, response);
  if (request.method === 'PUT') accounts.set(name, await json(request));
  else accounts.delete(name);
  response.end();
});

console.log(`issuer ${issuer}`);
process.stdin.on('end', () => process.exit()).resume();
